#[no_mangle]
pub extern "C" fn look() -> i32 {
    let numbers: Vec<f64> = vec![1.0, 2.5];
    let text = String::from("héllo");
    let words = vec![text.clone(), String::new()];
    let part: &str = &text[3..];
    let tail: &[f64] = &numbers[1..];
    let bytes: Vec<u8> = vec![1, 2];
    let maybe = Some(3);
    let named = Some(text.clone());
    let letter = 'x';
    let count = numbers.len() + words.len() + part.len() + tail.len() + bytes.len(); // @look
    count as i32 + named.is_some() as i32 + maybe.unwrap_or(letter as i32)
}
