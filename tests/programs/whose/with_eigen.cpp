#include <Eigen/Core>

static double weigh(const Eigen::VectorXd& vector) {
    return vector.sum() * 2;  // @weigh
}

extern "C" int solve() {
    Eigen::VectorXd ones = Eigen::VectorXd::Ones(3);  // @ones
    return weigh(ones + ones);                        // @call
}
