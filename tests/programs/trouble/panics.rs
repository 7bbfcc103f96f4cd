fn divide(value: i32, divisor: i32) -> i32 {
    value / divisor // @divide
}

#[no_mangle]
pub extern "C" fn attempt(divisor: i32) -> i32 {
    std::panic::catch_unwind(|| divide(6, divisor)).unwrap_or(-1)
}
