#include "zoo.h"

namespace zoo {

int visitors = 1200;

struct Keeper {
    Keeper() : years(12) {}
    int years;
};

Keeper* hire() { return new Keeper; }

}  // namespace zoo
