#include "zoo.h"

zoo::Animal::~Animal() = default;

int zoo::Animal::pairs() {
    return legs / 2;  // @pairs
}
