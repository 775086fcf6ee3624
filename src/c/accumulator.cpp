#include "c/accumulator.hpp"

#include <new>
#include <type_traits>

#include "c/fields.hpp"
#include "c/status.hpp"
#include "runtime/partial/exact_sum.hpp"

namespace treefold::c {
namespace {

// The first word says whether the others hold digits yet, so that all zeros are an empty sum.
using Digits = ExactSum::Impl;
static_assert(std::is_trivially_copyable_v<Digits> && alignof(Digits) <= alignof(std::int64_t));
static_assert(sizeof(std::int64_t) + sizeof(Digits) <= sizeof(treefold_accumulator));

Digits& digits_in(treefold_accumulator& accumulator) {
  if (accumulator.words[0] == 0) {
    accumulator.words[0] = 1;
    new (&accumulator.words[1]) Digits();
  }
  return *std::launder(reinterpret_cast<Digits*>(&accumulator.words[1]));
}

Digits copy_of_digits(treefold_accumulator accumulator) { return digits_in(accumulator); }

double rounded(const treefold_accumulator& accumulator, bool divides) {
  double result = 0;
  copy_of_digits(accumulator)
      .take_result(reinterpret_cast<std::byte*>(&result),
                   numerics::exact_target(DType::Float64, divides));
  return result;
}

}  // namespace

ExactSum load(const treefold_accumulator& accumulator) {
  ExactSum sum;
  sum.impl() = copy_of_digits(accumulator);
  return sum;
}

void store(ExactSum& sum, treefold_accumulator& accumulator) {
  digits_in(accumulator) = sum.impl();
}

}  // namespace treefold::c

treefold_status treefold_accumulator_add(treefold_accumulator* accumulator,
                                         const treefold_field* field) {
  namespace c = treefold::c;
  return c::guarded([&] {
    c::require(accumulator, "accumulator");
    c::require(field, "field");
    c::add_field(*accumulator, c::field_of(*field));
  });
}

treefold_status treefold_accumulator_merge(treefold_accumulator* accumulator,
                                           const treefold_accumulator* other) {
  namespace c = treefold::c;
  return c::guarded([&] {
    c::require(accumulator, "accumulator");
    c::require(other, "other");
    treefold::ExactSum sum = c::load(*accumulator);
    sum.merge(c::load(*other));
    c::store(sum, *accumulator);
  });
}

void treefold_accumulator_add_term(treefold_accumulator* accumulator, double term) {
  auto& digits = treefold::c::digits_in(*accumulator);
  digits.add(term);
  digits.count_terms(1);
}

void treefold_accumulator_add_product(treefold_accumulator* accumulator, double a, double b) {
  auto& digits = treefold::c::digits_in(*accumulator);
  digits.add_product(a, b);
  digits.count_terms(1);
}

double treefold_accumulator_sum(const treefold_accumulator* accumulator) {
  return treefold::c::rounded(*accumulator, /*divides=*/false);
}

double treefold_accumulator_mean(const treefold_accumulator* accumulator) {
  return treefold::c::rounded(*accumulator, /*divides=*/true);
}

int64_t treefold_accumulator_count(const treefold_accumulator* accumulator) {
  return treefold::c::copy_of_digits(*accumulator).count();
}
