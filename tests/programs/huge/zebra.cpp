#include "zoo.h"

namespace zoo {

struct Zebra : Animal {
    virtual int count();
    int stripes = 26;
};

int Zebra::count() { return stripes; }

Animal* adopt() { return new Zebra; }

}  // namespace zoo
