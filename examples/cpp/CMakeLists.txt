# A program of your own on the installed client. See docs/other-languages.md.
cmake_minimum_required(VERSION 3.25)
project(FitExample LANGUAGES CXX)

find_package(Steelyard 0.2 REQUIRED)

add_executable(fit fit.cc)
target_link_libraries(fit PRIVATE Steelyard::client)
