#include "zoo.h"

zoo::Animal::~Animal() = default;
