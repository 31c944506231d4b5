# steelyard_messages has no gRPC in it, so that core can use it. steelyard_stubs adds the service.

find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB schemas CONFIGURE_DEPENDS steelyard/v1/*.proto)
list(TRANSFORM schemas REPLACE ".*/(.*)\\.proto" "${generated}/steelyard/v1/\\1.pb.cc"
     OUTPUT_VARIABLE messages)
set(stubs ${generated}/steelyard/v1/service.grpc.pb.cc)
list(TRANSFORM messages REPLACE "cc$" "h" OUTPUT_VARIABLE headers)

add_custom_command(
  OUTPUT ${messages} ${headers} ${stubs} ${generated}/steelyard/v1/service.grpc.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${generated} ${schemas}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --grpc_out ${generated}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} steelyard/v1/service.proto
  DEPENDS ${schemas})

add_library(steelyard_messages STATIC ${messages})
target_include_directories(steelyard_messages SYSTEM PUBLIC $<BUILD_INTERFACE:${generated}>)
target_link_libraries(steelyard_messages PUBLIC protobuf::libprotobuf)

add_library(steelyard_stubs STATIC ${stubs})
target_link_libraries(steelyard_stubs PUBLIC steelyard_messages PkgConfig::GRPC)

foreach(target steelyard_messages steelyard_stubs)
  target_compile_options(${target} PRIVATE -O1 -w)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endforeach()
