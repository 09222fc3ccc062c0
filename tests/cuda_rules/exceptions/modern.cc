// Uses parts of the standard library that are newer than manylinux_2_28's, where they meet state
// that the system's library owns: the standard streams, the locale, exceptions and threads.

#include <charconv>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <format>
#include <fstream>
#include <future>
#include <iostream>
#include <memory_resource>
#include <random>
#include <regex>
#include <sstream>
#include <thread>
#include <vector>

namespace {

struct Commas : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
};

struct Early {
  Early() { std::cout << "before main\n"; }
} early;

}  // namespace

int main() {
  std::cout << "char is " << static_cast<int>(static_cast<char>(200)) << '\n';

  std::locale::global(std::locale(std::locale::classic(), new Commas));
  std::ostringstream text;
  text << 1.5;
  std::cout << text.view() << std::format(" {:L} {}\n", 2.5, 3.5);

  double parsed = 0;
  const std::string_view digits = "0.25";
  std::from_chars(digits.begin(), digits.end(), parsed);
  std::cout << parsed << ' ' << std::regex_replace("abc", std::regex("b+"), "-") << '\n';

  std::ofstream(std::filesystem::path("written")) << "12345";
  std::cout << std::filesystem::file_size("written") << '\n';
  std::error_code code;
  std::filesystem::rename("absent", "other", code);
  std::cout << (code == std::errc::no_such_file_or_directory) << '\n';

  std::pmr::monotonic_buffer_resource arena;
  std::pmr::vector<unsigned> numbers({std::random_device()()}, &arena);
  try {
    (void)std::allocator<long>().allocate(numbers.size() << 62);
  } catch (const std::bad_array_new_length&) {
    std::cout << "too long\n";
  }

  try {
    std::async(std::launch::async, [] { throw std::runtime_error("from a thread"); }).get();
  } catch (const std::exception& error) {
    std::cout << error.what() << '\n';
  }

  std::mutex mutex;
  std::condition_variable changed;
  bool ready = false;
  std::unique_lock lock(mutex);
  const std::jthread setter([&] {
    const std::lock_guard guard(mutex);
    ready = true;
    changed.notify_one();
  });
  changed.wait(lock, [&] { return ready; });
  std::cout << "woken\n";
}
