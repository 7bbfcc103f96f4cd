// The shape of TVM's code generators: each class is defined in one unit, and only declared in the others.
#include <sstream>

struct Visitor {
    virtual ~Visitor() = default;
};

struct Source {
    virtual void emit(std::ostream& out);
    std::ostringstream declarations, stream;
    int indent = 7;
};

struct Language : Visitor, Source {
    virtual void run();
    int version = 11;
};

struct Host : Language {
    void emit(std::ostream& out) override;
};
