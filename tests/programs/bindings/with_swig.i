%module(directors="1") shapes
%{
#include "shapes.h"
%}
%include <attribute.i>

%feature("director") Shape;
%attribute(Counter, int, total, total);
%rename(__getitem__) Counter::at;
%rename(__iter__) Counter::iterate;
%rename(__next__) Counter::next;
%feature("python:slot", "mp_subscript", functype="binaryfunc") Counter::at;
%feature("python:slot", "tp_iter", functype="getiterfunc") Counter::iterate;
%feature("python:slot", "tp_iternext", functype="iternextfunc") Counter::next;

%include "shapes.h"
