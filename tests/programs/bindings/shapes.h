// The library that pybind11, nanobind and SWIG each bind as `shapes`.
#pragma once

#include <functional>
#include <vector>

int scale(int value, int factor);

class Counter {
public:
    explicit Counter(int start);
    int add(int amount);
    int total() const;
    int operator+(const Counter& other) const;
    int at(int index) const;
    Counter& iterate();
    int next();

private:
    int total_;
};

class Shape {
public:
    virtual ~Shape() = default;
    virtual int area(int side) = 0;
};

int measure(Shape& shape, int value);

#ifndef SWIG
extern volatile int sink;

int apply(const std::function<int(int)>& callback, int value);
int count(const std::vector<int>& items, int extra);
void fail(int code);
#endif
