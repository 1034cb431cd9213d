// What the lines of declarations.txt mean. Each compiles and links only while its declaration is offered.
#pragma once

#include <cstddef>
#include <type_traits>

template <class T>
using Type = T;

#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define PASS(argument) static_cast<decltype(argument)&&>(argument)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define USE(...) [[gnu::used]] const auto JOIN(use_, __LINE__) = +[] __VA_ARGS__;
#define PRECEDES(Struct, first, second) static_assert(offsetof(Struct, first) < offsetof(Struct, second));
#define INHERITS(Class, member)         \
  struct JOIN(Heir, __LINE__) : Class { \
    using Class::member;                \
  };
#define SIGNATURE(Class, method, ...) static_assert(static_cast<Type<__VA_ARGS__> Class::*>(&Class::method) != nullptr);
// NOLINTEND(bugprone-macro-parentheses)
