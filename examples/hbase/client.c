// Reads and writes one table of an HBase cluster. The address is that of any master or region
// server. Commands come from standard input:
//
//   hbase-client localhost:16000 TABLE
//   put ROW FAMILY:QUALIFIER VALUE
//   get ROW
//   scan [FIRST_ROW]

#include <time.h>

#include "common.h"

enum { TIMEOUT_MS = 10000, ATTEMPTS = 8, PAGE_ROWS = 100, ADDRESS_MAX = 300 };
static const zlink_hbase_codec_t CODEC = ZLINK_HBASE_CODEC_KEY_VALUE;

// STALE: what we knew of the cluster is out of date, or it is busy. Look again, and retry.
typedef enum { DONE, STALE, FAILED } outcome;

struct server {
  struct server *next;
  char address[ADDRESS_MAX];
  void *dealer;
};

struct region {
  struct region *next;
  bytes name, start, end;
  void *dealer;
};

static const char *table;
static void *context, *registry, *meta;
static struct server *servers;
static struct region *regions;

// The latest call's answer. Its block is empty if it had none.
static struct {
  zlink_completion_t completion;
  void *message;
  bytes block;
} answer = {.completion.struct_size = sizeof answer.completion};

static void *dial(const char *address, const char *service) {
  void *dealer = zlink_socket(context, ZLINK_SOCKET_DEALER);
  check(!dealer);
  int for_ever = -1, not_at_all = 0;
  check(zlink_set_option(dealer, ZLINK_OPT_RCVTIMEO, &for_ever, sizeof for_ever));
  check(zlink_set_option(dealer, ZLINK_OPT_LINGER, &not_at_all, sizeof not_at_all));
  check(zlink_set_option(dealer, ZLINK_OPT_HBASE_SERVICE, service, strlen(service)));
  char endpoint[ADDRESS_MAX + sizeof "hbase://"];
  snprintf(endpoint, sizeof endpoint, "hbase://%s", address);
  check(zlink_connect(dealer, endpoint));
  return dealer;
}

// One DEALER for each region server, since a DEALER spreads its calls over all its peers.
static void *dealer_for(const char *address) {
  for (struct server *server = servers; server; server = server->next)
    if (!strcmp(server->address, address)) return server->dealer;
  struct server *server = resize(NULL, sizeof *server);
  *server = (struct server){.next = servers, .dealer = dial(address, "ClientService")};
  snprintf(server->address, sizeof server->address, "%s", address);
  return (servers = server)->dealer;
}

static void forget_answer(void) {
  release(answer.message);
  answer.message = NULL;
  zlink_completion_close(&answer.completion);
}

static outcome complain(outcome result, const char *subject, const char *reason) {
  fprintf(stderr, "%s: %.*s\n", subject, (int)strcspn(reason, "\n"), reason);
  return result;
}

// Makes one call, with at most one cell, and fills `answer`.
static outcome call(void *dealer, const char *method, const ProtobufCMessage *request,
                    const zlink_hbase_cell_t *cell, const ProtobufCMessageDescriptor *response) {
  zlink_msg_t parts[3];
  if (zlink_hbase_cells_build(&parts[2], CODEC, cell, cell ? 1 : 0))
    return complain(FAILED, method, zlink_last_error());
  check(zlink_msg_init_data(&parts[0], (void *)method, strlen(method), NULL, NULL));
  pack(&parts[1], request);
  if (zlink_request(dealer, NULL, parts, 3, ZLINK_SEND_FLAGS_NONE, TIMEOUT_MS, NULL, NULL))
    return complain(STALE, method, zlink_last_error());

  forget_answer();
  zlink_completion_t *done = &answer.completion;
  zlink_reply_extras_t extras;
  check(zlink_completion_recv_extras(dealer, done, &extras, ZLINK_RECV_FLAGS_NONE));
  zlink_request_result_t result = done->request_result;
  if (result != ZLINK_REQUEST_OK) {
    bool may_pass = result == ZLINK_REQUEST_CONFLICT || result == ZLINK_REQUEST_BUSY ||
                    result == ZLINK_REQUEST_NOT_CONNECTED;
    const char *reason = extras.exception.class_name;
    if (!reason) reason = zlink_strerror(extras.error);
    return complain(may_pass ? STALE : FAILED, method, reason);
  }
  answer.block = done->reply_part_count > 1 ? bytes_of(&done->reply_parts[1]) : text("");
  answer.message = unpack(response, bytes_of(&done->reply_parts[0]));
  return answer.message ? DONE : complain(FAILED, method, "the response is malformed");
}

static Hbase__RegionSpecifier specify(bytes region) {
  Hbase__RegionSpecifier specifier = HBASE__REGION_SPECIFIER__INIT;
  specifier.type = HBASE__REGION_SPECIFIER__TYPE__FULL_NAME;
  specifier.value = to_field(region);
  return specifier;
}

// Opens a scanner, reads some rows and closes it, all in one call.
static outcome read_page(void *dealer, bytes region, bytes start, bool reversed, int rows) {
  Hbase__RegionSpecifier specifier = specify(region);
  Hbase__Scan scan = HBASE__SCAN__INIT;
  scan.has_start_row = scan.has_reversed = true;
  scan.start_row = to_field(start);
  scan.reversed = reversed;
  Hbase__ScanRequest request = HBASE__SCAN_REQUEST__INIT;
  request.region = &specifier;
  request.scan = &scan;
  request.has_number_of_rows = request.has_close_scanner = request.close_scanner = true;
  request.number_of_rows = rows;
  return call(dealer, "Scan", &request.base, NULL, &hbase__scan_response__descriptor);
}

static outcome find_meta(void) {
  Hbase__MetaLocationsRequest request = HBASE__META_LOCATIONS_REQUEST__INIT;
  outcome result = call(registry, "GetMetaRegionLocations", &request.base, NULL,
                        &hbase__meta_locations_response__descriptor);
  if (result != DONE) return result;
  Hbase__MetaLocationsResponse *response = answer.message;
  Hbase__ServerName *server = response->n_locations ? response->locations[0]->server_name : NULL;
  if (!server) return complain(STALE, META_REGION, "it is on no server");
  char address[ADDRESS_MAX];
  snprintf(address, sizeof address, "%s:%u", server->host_name, (unsigned)server->port);
  meta = dealer_for(address);
  return DONE;
}

static bool holds(bytes start, bytes end, bytes row) {
  return compare(start, row) <= 0 && (end.size == 0 || compare(row, end) < 0);
}

// Adds the region that `answer`, a row of hbase:meta, describes.
static outcome learn_region(bytes row) {
  bytes name = text(""), encoded = text(""), address = text("");
  zlink_hbase_cell_t cell;
  for (size_t offset = 0; next_cell(answer.block, CODEC, &offset, &cell);) {
    if (!is(cell.family, "info")) continue;
    name = cell.row;
    if (is(cell.qualifier, "regioninfo")) encoded = cell.value;
    if (is(cell.qualifier, "server")) address = cell.value;
  }
  if (!starts_with(name, table) || name.size == strlen(table) ||
      ((const char *)name.data)[strlen(table)] != ',' || !starts_with(encoded, PROTOBUF_MAGIC))
    return complain(FAILED, table, "there is no such table");

  size_t magic = strlen(PROTOBUF_MAGIC);
  encoded = (bytes){(const char *)encoded.data + magic, encoded.size - magic};
  Hbase__RegionInfo *info = unpack(&hbase__region_info__descriptor, encoded);
  bool is_open = info && !info->offline && address.size > 0 &&
                 holds(from_field(info->start_key), from_field(info->end_key), row);
  if (is_open) {
    address = copy(address);
    struct region *region = resize(NULL, sizeof *region);
    *region = (struct region){regions, copy(name), copy(from_field(info->start_key)),
                              copy(from_field(info->end_key)), dealer_for(address.data)};
    regions = region;
    discard(address);
  }
  release(info);
  return is_open ? DONE : complain(STALE, table, "the row's region is not open");
}

static outcome locate(bytes row, struct region **found) {
  for (*found = regions; *found; *found = (*found)->next)
    if (holds((*found)->start, (*found)->end, row)) return DONE;
  outcome result = meta ? DONE : find_meta();
  if (result != DONE) return result;

  // hbase:meta is keyed by TABLE,START_KEY,ID, so the row's region is the last before this key.
  const char last_id[] = ",99999999999999";
  size_t prefix = strlen(table) + 1, size = prefix + row.size + strlen(last_id);
  char *key = resize(NULL, size);
  sprintf(key, "%s,", table);
  memcpy(key + prefix, row.data, row.size);
  strcpy(key + prefix + row.size, last_id);
  result = read_page(meta, text(META_REGION), (bytes){key, size}, true, 1);
  free(key);
  if (result == DONE) result = learn_region(row);
  *found = regions;
  return result;
}

static void forget_locations(void) {
  meta = NULL;
  for (struct region *region; (region = regions); free(region)) {
    regions = region->next;
    discard(region->name);
    discard(region->start);
    discard(region->end);
  }
}

typedef outcome operation(struct region *region, const zlink_hbase_cell_t *cell);

// Runs an operation where the cell's row is, following its region if that has moved.
// Returns the region, or NULL on failure.
static struct region *perform(operation *run, const zlink_hbase_cell_t *cell) {
  for (long attempt = 0; attempt < ATTEMPTS; attempt++) {
    struct region *region;
    outcome result = locate(cell->row, &region);
    if (result == DONE) result = run(region, cell);
    if (result != STALE) return result == DONE ? region : NULL;
    forget_locations();
    nanosleep(&(struct timespec){.tv_nsec = attempt * 100000000}, NULL);
  }
  return NULL;
}

static outcome put(struct region *region, const zlink_hbase_cell_t *cell) {
  Hbase__RegionSpecifier specifier = specify(region->name);
  Hbase__Mutation mutation = HBASE__MUTATION__INIT;
  mutation.has_row = mutation.has_type = mutation.has_associated_cell_count = true;
  mutation.row = to_field(cell->row);
  mutation.type = HBASE__MUTATION__TYPE__PUT;
  mutation.associated_cell_count = 1;
  Hbase__MutateRequest request = HBASE__MUTATE_REQUEST__INIT;
  request.region = &specifier;
  request.mutation = &mutation;
  return call(region->dealer, "Mutate", &request.base, cell, &hbase__mutate_response__descriptor);
}

static outcome get(struct region *region, const zlink_hbase_cell_t *cell) {
  Hbase__RegionSpecifier specifier = specify(region->name);
  Hbase__Get wanted = HBASE__GET__INIT;
  wanted.row = to_field(cell->row);
  Hbase__GetRequest request = HBASE__GET_REQUEST__INIT;
  request.region = &specifier;
  request.get = &wanted;
  return call(region->dealer, "Get", &request.base, NULL, &hbase__get_response__descriptor);
}

static outcome scan_page(struct region *region, const zlink_hbase_cell_t *cell) {
  return read_page(region->dealer, region->name, cell->row, false, PAGE_ROWS);
}

static void print(bytes value, char after) {
  for (const unsigned char *byte = value.data; value.size--; byte++)
    printf(*byte >= ' ' && *byte <= '~' && *byte != '\\' ? "%c" : "\\x%02x", *byte);
  putchar(after);
}

// Prints the cells of `answer`, and returns the last one's row.
static bytes print_cells(void) {
  zlink_hbase_cell_t cell = {.row = text("")};
  for (size_t offset = 0; next_cell(answer.block, CODEC, &offset, &cell);) {
    print(cell.row, ' ');
    print(cell.family, ':');
    print(cell.qualifier, ' ');
    print(cell.value, '\n');
  }
  return cell.row;
}

// Each page is located afresh, so a scan survives a move or a split.
static bool scan(bytes first) {
  zlink_hbase_cell_t from = {.row = copy(first)};
  for (;;) {
    struct region *region = perform(scan_page, &from);
    discard(from.row);
    if (!region) return false;
    bytes last = print_cells();
    if (last.size && ((Hbase__ScanResponse *)answer.message)->more_results_in_region) {
      from.row = copy(last);
      from.row.size++; // With the NUL, it is the very next key.
    } else if (region->end.size) {
      from.row = copy(region->end);
    } else {
      return true;
    }
  }
}

static bool obey(const char *verb) {
  const char *row = strtok(NULL, " \r\n"), *family = strtok(NULL, ":");
  const char *qualifier = strtok(NULL, " "), *value = strtok(NULL, "\r\n");
  zlink_hbase_cell_t cell = {.row = text(row ? row : "")};
  if (!strcmp(verb, "scan")) return scan(cell.row);
  if (!strcmp(verb, "get") && row) {
    if (!perform(get, &cell)) return false;
    print_cells();
    return true;
  }
  if (!strcmp(verb, "put") && value) {
    cell.family = text(family);
    cell.qualifier = text(qualifier);
    cell.value = text(value);
    cell.timestamp = INT64_MAX;
    cell.cell_type = ZLINK_HBASE_CELL_PUT;
    return perform(put, &cell) != NULL;
  }
  fputs("commands: put ROW FAMILY:QUALIFIER VALUE | get ROW | scan [FIRST_ROW]\n", stderr);
  return false;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s HOST:PORT TABLE < COMMANDS\n", argv[0]);
    return 2;
  }
  table = argv[2];
  context = zlink_ctx_new();
  check(!context);
  registry = dial(argv[1], "ClientMetaService");

  int failures = 0;
  char *line = NULL;
  for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0; fflush(stdout)) {
    const char *verb = strtok(line, " \r\n");
    if (!verb) continue;
    bool succeeded = obey(verb);
    puts(succeeded ? "ok" : "failed");
    failures += !succeeded;
  }

  free(line);
  forget_answer();
  forget_locations();
  for (struct server *server; (server = servers); free(server)) {
    servers = server->next;
    check(zlink_close(server->dealer));
  }
  check(zlink_close(registry));
  check(zlink_ctx_term(context));
  return failures != 0;
}
