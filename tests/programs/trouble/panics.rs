fn divide(value: i32, divisor: i32) -> i32 {
    value / divisor // @divide
}

#[no_mangle]
pub extern "C" fn attempt(divisor: i32) -> i32 {
    std::panic::catch_unwind(|| divide(6, divisor)).unwrap_or(-1)
}

#[no_mangle]
pub extern "C" fn each_kind() {
    let _ = std::panic::catch_unwind(|| vec![1, 2, 3][7]);
    let _ = std::panic::catch_unwind(|| "x".parse::<i32>().expect("größe"));
    let _ = std::panic::catch_unwind(|| std::panic::panic_any(String::from("owned")));
    let _ = std::panic::catch_unwind(|| std::panic::panic_any((5_u64, 6_u64)));
}
