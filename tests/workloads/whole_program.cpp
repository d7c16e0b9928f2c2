// Puts all of the program that it is linked into in the region `main`.
#include <nvcd.h>

static nvcd::region whole_program("main");
