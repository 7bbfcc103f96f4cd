#include "generator.h"

void Host::emit(std::ostream& out) {
    out << indent;  // @emit
}

extern "C" int generate() {
    Host host;
    host.run();  // @generate
    return host.version;
}

#ifdef WITH_TVM
void generate_with(tvm::ffi::ObjectRef names) {
    Host host;
    host.name_supply_ = NameSupply(names);
    host.run();
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(generate_with, generate_with);
#endif
