#include "generator.h"

void Language::run() {
    stream << "int main(";
    emit(stream);
}
