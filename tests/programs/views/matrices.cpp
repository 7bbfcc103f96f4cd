#include <Eigen/Core>
#include <boost/python/list.hpp>
#include <iostream>
#include <unsupported/Eigen/CXX11/Tensor>

static volatile long sink;

template <typename Dense>
static void print(const char* name, const Dense& dense) {
    std::cout << name << " " << dense.format(Eigen::IOFormat(6, Eigen::DontAlignCols, " ", " ")) << std::endl;
}

extern "C" void look() {
    Eigen::MatrixXd columns(3, 4);
    for (int at = 0; at < 12; ++at) columns.data()[at] = at * at;
    Eigen::Matrix<float, 2, 3, Eigen::RowMajor> fixed;
    fixed << 1, 2, 3, 4, 5, 6;
    Eigen::Vector3i vector(7, 8, 9);
    Eigen::Map<Eigen::MatrixXd> map(columns.data(), 2, 5);
    Eigen::Ref<Eigen::MatrixXd> reference = columns.block(1, 1, 2, 2);
    auto block = columns.block(1, 2, 2, 2);
    auto row = columns.row(1);
    print("columns", columns), print("fixed", fixed), print("vector", vector), print("map", map);
    print("reference", reference), print("block", block), print("row", row);
    auto turned = columns.transpose();
    auto part = map.rightCols(3).row(1);
    Eigen::TensorMap<Eigen::Tensor<double, 2>> tensor(columns.data(), 3, 4);
    Eigen::Tensor<double, 2, Eigen::RowMajor> swapped = tensor.swap_layout();
    print("turned", turned), print("part", part), print("swapped", turned), print("tensor", columns);
    boost::python::list list;
    list.append(boost::python::object(boost::python::handle<>(PyUnicode_FromString("item"))));
    boost::python::object object = list;
    sink = 0;  // @look
}
