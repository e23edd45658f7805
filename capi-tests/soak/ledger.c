/* The account of every record. Any process may be killed between two of these statements. */
#include "soak.h"

/* The pause is a bit of the count, so that nothing is issued once it is set. */
#define PAUSED (UINT64_C(1) << 63)
#define ENTRY(ledger, number) (&(ledger)->entries[(number) % LEDGER_ENTRIES])

typedef unsigned long long printable_t;

uint64_t issued(const ledger_t *ledger) {
    return ledger->issued & ~PAUSED;
}

void set_ledger_paused(ledger_t *ledger, bool paused) {
    if (paused)
        ledger->issued |= PAUSED;
    else
        ledger->issued &= ~PAUSED;
}

bool issue(ledger_t *ledger, int life, uint64_t *number) {
    *number = issued(ledger);
    *ENTRY(ledger, *number) = (entry_t){.life = life % LIVES_KEPT};
    return atomic_compare_exchange_strong(&ledger->issued, &(uint64_t){*number}, *number + 1);
}

static entry_t *issued_entry(ledger_t *ledger, uint64_t number) {
    if (number >= issued(ledger) || issued(ledger) - number >= LEDGER_ENTRIES)
        FAIL("record %llu is not one that is under way", (printable_t)number);
    return ENTRY(ledger, number);
}

void enter_delivery(ledger_t *ledger, int receiver, uint64_t number) {
    entry_t *entry = issued_entry(ledger, number);
    if (atomic_fetch_or(&entry->delivered, 1u << receiver) & 1u << receiver)
        FAIL("record %llu came twice", (printable_t)number);
    ledger->deliveries++;
    _Atomic uint64_t *next = &ledger->next_expected[receiver][entry->life];
    if (ledger->is_ordered && atomic_exchange(next, number + 1) > number)
        FAIL("record %llu came after a later one", (printable_t)number);
}

void enter_outcome(ledger_t *ledger, uint64_t number, outcome_t outcome) {
    entry_t *entry = issued_entry(ledger, number);
    if (atomic_exchange(&entry->outcome, outcome) != OPEN)
        FAIL("request %llu completed twice", (printable_t)number);
    if (outcome == ANSWERED && !entry->delivered)
        FAIL("request %llu was answered without having run", (printable_t)number);
    ledger->failures += outcome == FAILED;
}

static void grant(entry_t *entry, excuse_t excuse, unsigned receivers) {
    if (excuse == MAY_BE_LOST)
        entry->excused |= receivers;
    else if (excuse == MAY_BE_REFUSED)
        entry->refusable = true;
    else
        entry->orphaned = true;
}

uint64_t excuse_pending(ledger_t *ledger, excuse_t excuse, unsigned receivers) {
    const uint64_t end = issued(ledger);
    for (uint64_t number = ledger->audited; number < end; number++) {
        entry_t *entry = ENTRY(ledger, number);
        if (ledger->of_requests && entry->outcome == OPEN)
            grant(entry, excuse, receivers);
        /* A record that has been overtaken already was not lost to what happens now. */
        for (int i = 0; !ledger->of_requests && i < ledger->receivers; i++)
            if (number >= ledger->next_expected[i][entry->life])
                grant(entry, excuse, receivers & 1u << i);
    }
    return end;
}

void excuse_since(ledger_t *ledger, uint64_t first, excuse_t excuse, unsigned receivers) {
    for (uint64_t number = first, end = issued(ledger); number < end; number++)
        grant(ENTRY(ledger, number), excuse, receivers);
}

bool flows_since(const ledger_t *ledger, uint64_t first) {
    unsigned reached = 0;
    for (uint64_t number = first, end = issued(ledger); number < end; number++) {
        const entry_t *entry = ENTRY(ledger, number);
        reached |= ledger->of_requests ? entry->outcome == ANSWERED : entry->delivered;
    }
    return __builtin_popcount(reached) == ledger->receivers;
}

static char finding[128];

static const char *audit_requests(const ledger_t *ledger) {
    for (uint64_t number = ledger->audited; number < issued(ledger); number++) {
        const entry_t *entry = ENTRY(ledger, number);
        const outcome_t outcome = entry->outcome;
        const bool may_fail = entry->excused || (entry->refusable && !entry->delivered);
        if (outcome == OPEN ? !entry->orphaned : outcome == FAILED && !may_fail) {
            snprintf(finding, sizeof finding, "request %llu, which %s, has %s", (printable_t)number,
                     entry->delivered ? "ran" : "did not run",
                     outcome == OPEN ? "not completed" : "failed with no excuse");
            return finding;
        }
    }
    return NULL;
}

/* With nothing excused, exactly as many are missing as were counted. */
static const char *audit_records(ledger_t *ledger) {
    const uint64_t drops = ledger->drops, counted = drops - ledger->audited_drops;
    uint64_t missing = 0, unexcused = 0, first = 0;
    for (uint64_t number = ledger->audited; number < issued(ledger); number++) {
        const entry_t *entry = ENTRY(ledger, number);
        const unsigned absent = ((1u << ledger->receivers) - 1) & ~entry->delivered;
        missing += (unsigned)__builtin_popcount(absent);
        first = unexcused ? first : number;
        unexcused += (unsigned)__builtin_popcount(absent & ~entry->excused);
    }
    if (unexcused <= counted && counted <= missing) {
        ledger->audited_drops = drops;
        return NULL;
    }
    snprintf(finding, sizeof finding,
             "%llu missing, %llu with no excuse from number %llu on; %llu counted as dropped",
             (printable_t)missing, (printable_t)unexcused, (printable_t)first,
             (printable_t)counted);
    return finding;
}

const char *audit(ledger_t *ledger) {
    CHECK_LT(issued(ledger) - ledger->audited, LEDGER_ENTRIES);
    const char *flaw = ledger->of_requests ? audit_requests(ledger) : audit_records(ledger);
    if (!flaw)
        ledger->audited = issued(ledger);
    return flaw;
}
