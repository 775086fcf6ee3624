#include "cli/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "treefold/io.hpp"

namespace treefold::test {

Outcome ProgramTest::treefold(std::string_view command) const {
  std::vector<std::string> words{TREEFOLD_PROGRAM};
  std::istringstream stream{std::string(command)};
  for (std::string word; stream >> word;) words.push_back(word);
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  constexpr int replace = O_WRONLY | O_CREAT | O_TRUNC;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder_.path().c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, ".stdout", replace, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, ".stderr", replace, 0600);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), words[0]);

  int status = 0;
  rusage usage{};
  wait4(child, &status, 0, &usage);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(path(".stdout")), read_file(path(".stderr")), usage.ru_maxrss * 1024};
}

std::string ProgramTest::output_of(std::string_view command) const {
  const Outcome outcome = treefold(command);
  EXPECT_EQ(outcome.status, 0) << command << ": " << outcome.err;
  return outcome.out;
}

serial::Field ProgramTest::json_of(std::string_view command, int status) {
  const Outcome outcome = treefold(std::string(command) + " --json");
  EXPECT_EQ(outcome.status, status) << command << ": " << outcome.err;
  const serial::Limits limits{outcome.out.size(), outcome.out.size(), 32};
  documents_.push_back(std::make_unique<serial::Value>(serial::parse_json(outcome.out, limits)));
  return serial::Field(*documents_.back());
}

testing::AssertionResult ProgramTest::refuses(std::string_view command,
                                              std::string_view words) const {
  const Outcome outcome = treefold(command);
  if (outcome.status == 2 && contains(outcome.err, words)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "status " << outcome.status << ": " << outcome.err;
}

void ProgramTest::save(std::string_view name, const TensorView& tensor) const {
  io::save_npy(path(name), tensor);
}

}  // namespace treefold::test
