#pragma once

#include <CLI/CLI.hpp>
#include <string>

#include "support/values.hpp"
#include "treefold/error.hpp"

namespace treefold::cli {

/// `app.add_option` for a type that `parse_into` reads.
template <typename T>
CLI::Option* add_parsed(CLI::App& app, const std::string& names, T& target,
                        const std::string& help) {
  return app.add_option(names, CLI::callback_t{}, help)->each([&target](const std::string& text) {
    try {
      parse_into(text, target);
    } catch (const Error& error) {
      throw CLI::ValidationError(error.what());
    }
  });
}

}  // namespace treefold::cli
