/* Device code: the part of the standard headers that no GPU's compiler has. */
#define INT8_MAX 0x7f
#define INT16_MAX 0x7fff
#define INT32_MAX 0x7fffffff
#define INT64_MAX 0x7fffffffffffffffl
#define INT32_MIN (-INT32_MAX - 1)
#define UINT8_MAX 0xff
#define UINT16_MAX 0xffff
#define UINT32_MAX 0xffffffffu
#define UINT64_MAX 0xfffffffffffffffful
#define SIZE_MAX UINT64_MAX
#define UINT32_C(digits) digits##u
#define UINT64_C(digits) digits##ul
#define offsetof(type, member) ((size_t) & ((type *)0)->member)
