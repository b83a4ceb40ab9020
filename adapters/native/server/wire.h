/* Requests in and replies out. Both are buffered, as each read or write may cost a switch of
 * process, or a stop of the processor for its debugger. */

enum { WIRE_BUFFER = HAS_PAGES ? 1 << 16 : 1 << 12 };

/* A reply starts with it. It shows the target's byte order, and sets a reply apart from what a
 * bare-metal kernel prints, which shares the stream. */
static const uint64_t MAGIC = 0xF0706F6F6C6368F1u;

static int requests = 0, replies = 1;
static unsigned char unread[WIRE_BUFFER], unsent[WIRE_BUFFER];
static size_t unread_at, unread_end, unsent_size;

/* What the kernel prints then goes to standard error, and it cannot read a request. */
static void take_standard_streams(void) {
#if HAS_PAGES
    requests = fcntl(0, F_DUPFD_CLOEXEC, 3), replies = fcntl(1, F_DUPFD_CLOEXEC, 3);
    dup2(open("/dev/null", O_RDONLY), 0);
    dup2(2, 1);
#endif
}

/* With no place for them, the bytes are dropped. If they never come, poolcheck has gone. */
static void get(void *place, size_t size) {
    unsigned char *to = place;
    while (size) {
        if (unread_at == unread_end) {
            long count = (long)read(requests, unread, sizeof unread);
            if (count < 0 && errno == EINTR) continue;
            if (count <= 0) exit(0);
            unread_at = 0, unread_end = (size_t)count;
        }
        size_t count = unread_end - unread_at < size ? unread_end - unread_at : size;
        if (to) to = (unsigned char *)memcpy(to, unread + unread_at, count) + count;
        unread_at += count, size -= count;
    }
}

static void write_all(const unsigned char *from, size_t size) {
    while (size) {
        long count = (long)write(replies, from, size);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) _exit(1);
        from += count, size -= (size_t)count;
    }
}

static void flush(void) {
    write_all(unsent, unsent_size);
    unsent_size = 0;
}

static void put(const void *from, size_t size) {
    if (unsent_size + size > sizeof unsent) flush();
    if (size > sizeof unsent) {
        write_all(from, size);
    } else {
        memcpy(unsent + unsent_size, from, size);
        unsent_size += size;
    }
}

/* It sends the call's marks. `size` bytes of content must follow. */
static void begin_reply(int kind, int status, size_t size) {
    size_t count = mark_count;
    int64_t head[] = {(int64_t)MAGIC, kind, status, (int64_t)count, (int64_t)size};
    put(head, sizeof head);
    if (count) put(marks, count * sizeof *marks);
}
