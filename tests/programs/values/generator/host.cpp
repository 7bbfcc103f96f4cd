#include "generator.h"

void Host::emit(std::ostream& out) {
    out << indent;  // @emit
}

extern "C" int generate() {
    Host host;
    host.run();  // @generate
    return host.version;
}
