// The shape of TVM's code generators: each class is defined in one unit, and only declared in the others.
#include <sstream>

#ifdef WITH_TVM
#include <tvm/ffi/function.h>

#include <unordered_map>

struct NameSupply : tvm::ffi::ObjectRef {
    NameSupply() = default;
    explicit NameSupply(const ObjectRef& object) : ObjectRef(object) {}
};
#endif

struct Visitor {
    virtual ~Visitor() = default;
};

struct Source {
    virtual void emit(std::ostream& out);
    std::ostringstream declarations, stream;
#ifdef WITH_TVM
    std::unordered_map<const void*, std::string> var_idmap_;
    NameSupply name_supply_;
#endif
    int indent = 7;
};

struct Language : Visitor, Source {
    virtual void run();
    int version = 11;
};

struct Host : Language {
    void emit(std::ostream& out) override;
};
