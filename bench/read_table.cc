// read_table FILE THREADS: prints the seconds from a file's name to its table.
#include <fcntl.h>
#include <sys/mman.h>

#include <chrono>
#include <filesystem>
#include <iostream>

#include "core/io/tables/read_table.h"

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  steelyard::ThreadPool pool(std::stoi(argv[2]));
  const auto start = std::chrono::steady_clock::now();
  const size_t size = std::filesystem::file_size(argv[1]);
  void* const mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, open(argv[1], O_RDONLY), 0);
  if (mapped == MAP_FAILED) throw std::runtime_error("cannot map the file");
  const steelyard::FileBytes file = {argv[1], {static_cast<const char*>(mapped), size}};
  const auto table = steelyard::ReadTable({&file, 1}, {}, {.pool = &pool});
  if (!table.ok()) throw std::runtime_error(table.status().ToString());
  munmap(mapped, size);
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
