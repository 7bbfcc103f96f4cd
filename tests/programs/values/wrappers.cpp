// Classes that stand for one of their members, and names that Python has too.
#include <atomic>
#include <cstdio>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stack>
#include <string>
#include <valarray>
#include <variant>
#include <vector>

struct Base {
    virtual ~Base() = default;
    int own = 1;
};

struct Derived : Base {
    int added = 2;
};

struct Name : std::string {
    using std::string::string;
};

// Its first four bytes are not its value.
struct Percent {
    int points;
    operator float() const { return points / 100.0f; }
};

static int limit = 77;
static Base unconvertible;
volatile float sink;

struct Counter {
    static int count;
    void look();
};
int Counter::count = 9;

void Counter::look() {
    std::shared_ptr<Base> base = std::make_shared<Derived>();
    auto shared = std::make_shared<std::vector<int>>(2, 7);
    std::vector<double> reals{1, 2.5};
    std::reference_wrapper<std::vector<double>> reference = reals;
    std::variant<int, std::string> either = "text";
    std::atomic<int> atomic{4};
    std::stack<int> stack({1, 2});
    std::valarray<double> values{1, 2};
    std::multimap<int, int> repeated{{1, 2}, {1, 3}};
    std::map<std::string, std::vector<int>> lists{{"key", {1, 2}}}, *pointer = &lists;
    std::optional<Percent> some = Percent{25}, none;
    Name name("ada");
    Percent half{50};
    double total = 0.5, *data = reals.data();
    for (int turn = 0; turn < 3; ++turn) {
        some->points += turn;
        sink = half + limit + unconvertible.own;  // @look
    }
    std::printf("%s %d %g %g\n", name.c_str(), lists["key"][0], total, *data);
}

extern "C" int look() {
    Counter().look();
    return std::fflush(stdout);
}
