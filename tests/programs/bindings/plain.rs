// Exported, so that the stores to it survive optimisation.
#[no_mangle]
pub static mut SINK: i32 = 0;

#[no_mangle]
pub unsafe extern "C" fn scale(value: i32, factor: i32) -> i32 {
    SINK = value; // @function
    value * factor
}

#[no_mangle]
pub unsafe extern "C" fn apply(callback: extern "C" fn(i32) -> i32, value: i32) -> i32 {
    SINK = value; // @apply
    let result = callback(value); // @apply_call
    SINK = result; // @apply_after
    result + 1
}
