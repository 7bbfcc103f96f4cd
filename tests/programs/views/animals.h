#pragma once

#include <string>
#include <vector>

namespace zoo {

class Animal {
public:
    virtual ~Animal() = default;
    int legs() const { return legs_; }

private:
    int legs_ = 4;
};

struct Tagged {
    virtual ~Tagged() = default;
    int tag = 9;
};

class Dog : public Tagged, public Animal {
    std::string name_ = "Rex";
};

template <typename T>
class Pen {
    std::vector<T> sizes_{2, 3};
};

inline Animal* adopt() { return new Dog; }

}  // namespace zoo

static volatile long sink;
