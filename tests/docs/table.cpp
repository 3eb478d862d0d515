#include "../../docs/examples/table.hpp"

#include <filesystem>

#include "../support/testing.hpp"

namespace xtape::testing {
namespace {

Tensor table_from(const std::string& bytes) {
  const std::filesystem::path path = "table_under_test.csv";
  std::ofstream(path, std::ios::binary) << bytes;
  return read_table(path);
}

}  // namespace

TEST_CASE(
    "a table reads the same however a spreadsheet has saved it, or the message names the cause") {
  for (const char* text :
       {"t,y\n1.5,2\n3,-4e1\n", "\xEF\xBB\xBFt,y\r\n1.5,2\r\n3,-4e1", "t,y\r1.5,2\r3,-4e1\r",
        "t;y\n1,5;2\n3;-4E+01\n;\n", "\"t, s\",\"\xB5\"\n\"1.5\", 2\n\n+3,-40\n,\n",
        "t\ty\n1.5\t2\n3\t-40\n", ",t,y,\n0,1.5,2,\n1,3,-40,\n", "\"t; s\",y\n1.5,2\n3,-40\n",
        "Run 7; cold\n\nt,y\n1.5,2\n3,-40\n", "Run 7;\n;\nt;y\n1,5;2\n3;-40\n",
        "sep=;\r\nt;y\r\n1.5;2\r\n3;-40\r\n", "\"t\n(s)\",y\n1.5,2\n3,-40\n",
        "name,t,day,y\nAl,1.5,2024-01-31,2\n\"B, \"\"b\"\"\",3,1/2/24,-40\n"}) {
    INFO(text);
    CHECK_THAT(table_from(text), equals({{1.5, 2.0}, {3.0, -40.0}}));
  }
  CHECK_REFUSED(std::runtime_error, ":3: 1 cells", table_from("t,y\n1,2\n3\n"));
  CHECK_REFUSED(std::runtime_error, ":2: \"3abc\" is no number", table_from("t,y\n1,3abc\n"));
  for (const char* text : {"t\ty\n1,200\t2.5\n", "t;y\n1.200;2,5\n", "t,y\n\"1,200\",2.5\n",
                           "t;y\n1.200,00;2,500\n"}) {
    CHECK_THAT(table_from(text), equals(reshape(Tensor{1200.0, 2.5}, {1, 2})));
  }
  for (const char* text : {"t\ty\n1,200\t2\n", "t;y\n1.200;2\n", "t,y\n1,\"1,234\"\n"}) {
    CHECK_REFUSED(std::runtime_error, "is ambiguous", table_from(text));
  }
  CHECK_REFUSED(std::runtime_error, ":3: \"n/a\" is no number", table_from("t,y\n1,2\n3,n/a\n"));
  CHECK_REFUSED(std::runtime_error, "\"2,5\" is no number whose decimal mark is '.'",
                table_from("t;y\n1.5;2,5\n"));
  CHECK_REFUSED(std::runtime_error, "is no heading", table_from("1,2\n3,4\n"));
  CHECK_REFUSED(std::runtime_error, "UTF-16", table_from(std::string("\xFF\xFEt\0", 4)));
  CHECK_REFUSED(std::runtime_error, "no rows", table_from(""));
  CHECK_REFUSED(std::runtime_error, "cannot be opened", read_table("nowhere.csv"));
}

}  // namespace xtape::testing
