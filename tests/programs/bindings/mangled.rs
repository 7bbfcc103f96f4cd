trait Shape {
    fn area(&self) -> i32;
}

struct Square(i32);

impl Shape for Square {
    fn area(&self) -> i32 {
        self.0 * self.0
    }
}

#[no_mangle]
pub extern "C" fn measure() -> i32 {
    Square(3).area()
}
