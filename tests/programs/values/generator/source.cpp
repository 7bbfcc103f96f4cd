#include "generator.h"

void Source::emit(std::ostream&) {}
