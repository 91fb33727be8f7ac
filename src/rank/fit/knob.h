#include <stdlib.h>
#define K(name, value) (getenv(#name) ? atof(getenv(#name)) : (value))
