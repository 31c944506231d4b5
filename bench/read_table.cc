// read_table FILE THREADS: prints the seconds from a file's name to its table.
#include <chrono>
#include <fstream>
#include <iostream>

#include "core/io/large_buffers.h"
#include "core/io/read_table.h"

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  steelyard::ThreadPool pool(std::stoi(argv[2]));
  const auto start = std::chrono::steady_clock::now();
  // In pieces, as a server gets it.
  steelyard::FileBytes file = {.name = argv[1], .bytes = {}};
  std::string piece(size_t{256} << 10, '\0');
  for (std::ifstream stream(file.name, std::ios::binary); stream;) {
    const size_t length = stream.read(piece.data(), std::ssize(piece)).gcount();
    steelyard::AppendBytes(file.bytes, {piece.data(), length}, steelyard::TableLimits().bytes);
  }
  const auto table = steelyard::ReadTable({&file, 1}, {}, {.pool = &pool});
  if (!table.ok()) throw std::runtime_error(table.status().ToString());
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
