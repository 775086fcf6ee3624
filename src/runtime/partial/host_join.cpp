#include "runtime/partial/host_join.hpp"

#include <stdexcept>

#include "numerics/scalar.hpp"

namespace treefold::runtime {
namespace host {

using namespace numerics;  // NOLINT(google-build-using-namespace)

namespace {

template <typename T>
T* field_in(std::byte* block, const HostJoin& join, int field) {
  return reinterpret_cast<T*>(block + join.offsets[field]);
}

template <typename T>
const T* field_in(const std::byte* block, const HostJoin& join, int field) {
  return reinterpret_cast<const T*>(block + join.offsets[field]);
}

/// As a task stores it.
template <typename T>
T stored(T value) {
  if constexpr (std::is_same_v<T, f32>) return tf_canonical_f32(value);
  if constexpr (std::is_same_v<T, f64>) return tf_canonical_f64(value);
  return value;
}

/// A state that was read from bytes may hold any byte for true.
u8 both(u8 a, u8 b) { return tf_min_pred(a != 0, b != 0) ? 1 : 0; }
u8 either(u8 a, u8 b) { return tf_max_pred(a != 0, b != 0) ? 1 : 0; }

template <typename T, T (*combine)(T, T)>
void join_values(const HostJoin& join, std::byte* left, const std::byte* right) {
  T* a = field_in<T>(left, join, 0);
  const T* b = field_in<T>(right, join, 0);
  for (i64 row = 0; row < join.rows; ++row) a[row] = stored(combine(a[row], b[row]));
}

template <typename T, pred (*displaces)(T, T)>
void join_arg_extrema(const HostJoin& join, std::byte* left, const std::byte* right) {
  for (i64 row = 0; row < join.rows; ++row) {
    T& value = field_in<T>(left, join, 0)[row];
    i64& index = field_in<i64>(left, join, 1)[row];
    const T later = field_in<T>(right, join, 0)[row];
    const i64 later_index = field_in<i64>(right, join, 1)[row];
    if (later_index < 0 || (index >= 0 && !displaces(later, value))) continue;
    value = later;
    index = later_index;
  }
}

template <typename T, auto share_of, auto mean_of, auto squares_of>
void join_moments(const HostJoin& join, std::byte* left, const std::byte* right) {
  for (i64 row = 0; row < join.rows; ++row) {
    T& mean = field_in<T>(left, join, 0)[row];
    T& squares = field_in<T>(left, join, 1)[row];
    i64& count = field_in<i64>(left, join, 2)[row];
    const T right_mean = field_in<T>(right, join, 0)[row];
    const T right_squares = field_in<T>(right, join, 1)[row];
    const i64 right_count = field_in<i64>(right, join, 2)[row];
    if (count == 0) {
      mean = right_mean;
      squares = right_squares;
    } else if (right_count != 0) {
      const T share = share_of(count, right_count);
      squares = stored(
          squares_of(mean, right_mean, squares, right_squares, static_cast<T>(count), share));
      mean = stored(mean_of(mean, right_mean, share));
    }
    count = tf_add_i64(count, right_count);
  }
}

template <typename T, auto scalings_of, auto product_of>
void join_scaled_products(const HostJoin& join, std::byte* left, const std::byte* right) {
  for (i64 row = 0; row < join.rows; ++row) {
    T& value = field_in<T>(left, join, 0)[row];
    T& scalings = field_in<T>(left, join, 1)[row];
    const T factor = field_in<T>(right, join, 0)[row];
    const T more = scalings_of(value, factor);
    value = stored(product_of(value, factor, more));
    scalings = (scalings + field_in<T>(right, join, 1)[row]) + more;
  }
}

struct Entry {
  Combiner combiner;
  DType type;
  HostJoin::Kernel kernel;
};

// clang-format off
#define TF_NUMBER(Type, T)                                                      \
  {Combiner::Add, DType::Type, join_values<T, tf_add_##T>},                     \
  {Combiner::Mul, DType::Type, join_values<T, tf_mul_##T>},                     \
  {Combiner::Min, DType::Type, join_values<T, tf_min_##T>},                     \
  {Combiner::Max, DType::Type, join_values<T, tf_max_##T>},                     \
  {Combiner::ArgMin, DType::Type, join_arg_extrema<T, tf_argmin_displaces_##T>}, \
  {Combiner::ArgMax, DType::Type, join_arg_extrema<T, tf_argmax_displaces_##T>}
#define TF_FLOAT(Type, T)                                                                \
  TF_NUMBER(Type, T),                                                                    \
  {Combiner::Moments, DType::Type,                                                       \
   join_moments<T, tf_moments_share_##T, tf_moments_mean_##T, tf_moments_squares_##T>},  \
  {Combiner::ScaledMul, DType::Type,                                                     \
   join_scaled_products<T, tf_scaled_mul_scalings_##T, tf_scaled_mul_##T>}

constexpr auto entries = std::to_array<Entry>({
    TF_FLOAT(Float32, f32), TF_FLOAT(Float64, f64),
    TF_NUMBER(Int32, i32), TF_NUMBER(UInt32, u32), TF_NUMBER(Int64, i64), TF_NUMBER(UInt64, u64),
    {Combiner::Min, DType::Bool, join_values<u8, both>},
    {Combiner::Max, DType::Bool, join_values<u8, either>},
});
// clang-format on
#undef TF_NUMBER
#undef TF_FLOAT

}  // namespace
}  // namespace host

HostJoin::Kernel host_join_kernel(numerics::Combiner combiner, DType type) {
  for (const host::Entry& entry : host::entries) {
    if (entry.combiner == combiner && entry.type == type) return entry.kernel;
  }
  throw std::logic_error("the graph has a fold of a type that it cannot take");
}

}  // namespace treefold::runtime
