#include "gen/table.icc"
#include "third_party/eigen/Eigen/src/Vector.h"

namespace trace {
long logged(long value) {
    return value;  // @logged
}
}  // namespace trace

long norm(const Vector& vector) {
    return vector.first;  // @norm
}

extern "C" long measure(long value) {
    return norm(Vector(trace::logged(lookup(value))));  // @measure
}
