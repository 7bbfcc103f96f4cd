// Standard types, and the expressions on them that a debugger gets wrong by itself.
#include <complex>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

// As PyTorch declares them.
namespace c10 {
struct Half {
    uint16_t x;
};
struct BFloat16 {
    uint16_t x;
};
}  // namespace c10

enum class Color { red, green };

struct Point {
    int x;
    double y;
};

struct Path : std::vector<int> {
    using vector::vector;
};

struct Route : std::vector<int> {
    int cost = 7;
};

struct Money {
    int cents;
};

volatile long sink;

namespace far {
int away = 3;
}

struct Printer {
    virtual ~Printer() = default;
    std::ostringstream stream;
    int indent = 4;

    void print(std::ostream& out) {
        sink = indent;  // @print
    }
};

extern "C" int look() {
    std::vector<double> reals{1, 2.5};
    std::vector<int> many(300), empty;
    std::iota(many.begin(), many.end(), 0);
    std::vector<Point> points{{1, 0.5}, {2, 1.5}};
    std::vector<std::string> words{"one", "two"};
    std::vector<bool> bits{true, false};
    std::deque<int> queue{5, 6};
    std::set<int> primes{2, 3};
    std::map<std::string, int> ages{{"ada", 36}, {"alan", 41}};
    std::unordered_map<int, Point> places{{7, {3, 4.5}}};
    std::map<Color, std::vector<int>> shades{{Color::green, {8, 9}}};
    std::pair<int, std::string> pair{1, "a"};
    std::tuple<int, double> tuple{1, 2.5};
    std::optional<Point> some = Point{5, 6}, none;
    auto shared = std::make_shared<Point>(Point{8, 9});
    std::shared_ptr<Point> null;
    auto unique = std::make_unique<int>(3);
    Path path{4, 5};
    Route route;
    route.push_back(6);
    Money price{250};
    std::complex<double> wave{1, -2};
    c10::Half half{0x3e00};
    c10::BFloat16 brain{0xc020};
    std::vector<c10::Half> halves{half, {0x4000}};
    int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
    int* pointer = many.data() + 10;
    Point* first = points.data();
    std::string text = "short", key = "alan";
    double total = 0.5;
    Printer printer;
    printer.stream << "int x = " << 42 << ";\n";
    printer.print(printer.stream);  // @look
    std::printf("%s %g %d %x %zu %d\n", text.c_str(), total, ages["ada"], half.x, ages.size(), many[11]);
    return std::fflush(stdout);
}

int twice(int value) {
    return 2 * value;  // @twice
}

extern "C" int declare() {
    int sum = 0;
    std::string name = "unset";  // @name
    for (int turn = 0; turn < 2; ++turn) {  // @loop
        sum += turn;  // @body
    }
    int one = 1, two = twice(one);  // @both
    int result = twice(  // @result
        sum + two);
    return result;  // @return
}
