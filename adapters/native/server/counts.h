/* Coverage on bare metal, where there are no files for gcov to write. GCC's instrumented code
 * registers its counters here, and they are sent as replies when the server is told to quit. */
#if defined(POOLCHECK_COUNTS) && !HAS_PAGES

struct gcov_info;
/* GCC has it from release 12. */
void __gcov_info_to_gcda(const struct gcov_info *, void (*name)(const char *, void *),
                         void (*data)(const void *, unsigned, void *),
                         void *(*allocate)(unsigned, void *), void *argument);

typedef struct unit { const struct gcov_info *info; struct unit *next; } unit;
static unit *units;

void __gcov_init(const struct gcov_info *info) {
    unit *added = plain_malloc(sizeof *added);
    *added = (unit){info, units};
    units = added;
}

void __gcov_exit(void) {}

/* With a `size`, the bytes are only counted. */
static void put_or_count(const void *data, unsigned count, void *size) {
    if (size) *(size_t *)size += count;
    else put(data, count);
}

static void put_name(const char *name, void *size) { put_or_count(name, strlen(name) + 1, size); }
static void *allocate_for_gcov(unsigned size, void *unused) { return (void)unused, plain_malloc(size); }

/* Each reply holds the name of a .gcda file, a zero byte, and its content. */
static void send_counts(void) {
    for (unit *each = units; each; each = each->next) {
        size_t size = 0;
        __gcov_info_to_gcda(each->info, put_name, put_or_count, allocate_for_gcov, &size);
        begin_reply(COUNTS, 0, size);
        __gcov_info_to_gcda(each->info, put_name, put_or_count, allocate_for_gcov, NULL);
    }
    flush();
}
#else
static void send_counts(void) {}
#endif
