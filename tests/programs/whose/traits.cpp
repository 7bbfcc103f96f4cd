// A type with a converter of the project's own, as TVM has for PrimType.
#include <tvm/ffi/function.h>
#include <tvm/ffi/string.h>

struct Element {
    int bits;
};

static int parse_bits(const std::string& name) { return std::stoi(name.substr(5)); }

namespace tvm::ffi {
template <>
inline constexpr bool use_default_type_traits_v<Element> = false;

template <>
struct TypeTraits<Element> : FallbackOnlyTraitsBase<Element, String> {
    TVM_FFI_INLINE static Element ConvertFallbackValue(String name) { return {parse_bits(name)}; }
    static std::string TypeStr() { return "Element"; }
    static std::string TypeSchema() { return "{}"; }
};
}  // namespace tvm::ffi

static int Size(int count, Element element) {
    return count * element.bits;  // @size
}

TVM_FFI_DLL_EXPORT_TYPED_FUNC(size, Size);
