#include "base/spelling.h"

#include <ctype.h>
#include <string.h>

#include "base/common.h"

#define MOST_LETTERS 48

static bool is_same(char one, char other)
{
    return tolower((unsigned char)one) == tolower((unsigned char)other);
}

size_t spelling_distance(const char *typed, const char *known)
{
    size_t rows = strnlen(typed, MOST_LETTERS);
    size_t columns = strnlen(known, MOST_LETTERS);
    size_t costs[MOST_LETTERS + 1][MOST_LETTERS + 1];
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j) {
                costs[i][j] = i + j;
                continue;
            }
            size_t cost = costs[i - 1][j - 1] + !is_same(typed[i - 1], known[j - 1]);
            cost = MIN(cost, MIN(costs[i - 1][j], costs[i][j - 1]) + 1);
            if (i > 1 && j > 1 && is_same(typed[i - 1], known[j - 2]) &&
                is_same(typed[i - 2], known[j - 1]))
                cost = MIN(cost, costs[i - 2][j - 2] + 1);
            costs[i][j] = cost;
        }
    }
    return costs[rows][columns];
}
