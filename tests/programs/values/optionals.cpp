#include <optional>
#include <string>
#include <vector>

int twice(int number) { return 2 * number; }

struct Layer {
    std::optional<std::string> name;
    int width = 2;
    int area(int height) const {
        return twice(width * height);  // @area
    }
};

struct Link {
    Layer* layer;
    int one() const { return 1; }
};

extern "C" int build() {
    Layer layer{"dense"};
    std::vector<Layer> layers{layer};
    std::optional<std::string> none;
    Link link{&layer};
    return layers.at(0).area(link.one()) + layer.name.value().size() + none.has_value();  // @build
}
