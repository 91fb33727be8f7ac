/* When a caller gives up its team, by made-up times. */
#include "core/crowding.h"
#include "support/test.h"

static const int64_t MS = 1000000;

static int64_t pause_after_stall(kjti_crowding *crowding, int64_t now)
{
    kjti_crowding_note(crowding, MS / 50, 4 * MS, now);
    int64_t pause = 0;
    while (kjti_is_crowded(crowding, now + pause * MS))
        pause++;
    return pause;
}

TEST(a_team_that_keeps_stalling_is_tried_ever_more_seldom)
{
    kjti_crowding crowding = {0};
    const int64_t wanted[] = {32, 256, 2048, 2048};
    for (int64_t i = 0; i < COUNT(wanted); i++)
        ck_assert_int_eq(pause_after_stall(&crowding, i * 3000 * MS), wanted[i]);
}

TEST(a_team_that_has_worked_well_is_forgiven_a_hiccup_and_its_past)
{
    kjti_crowding crowding = {0};
    for (int64_t i = 0; i < 5; i++)
        (void)pause_after_stall(&crowding, 0);
    kjti_crowding_note(&crowding, 1000 * MS, 0, 3000 * MS);
    const int64_t wanted[] = {0, 0, 0, 32};
    for (int64_t i = 0; i < COUNT(wanted); i++)
        ck_assert_int_eq(pause_after_stall(&crowding, 3000 * MS), wanted[i]);
}

TEST(stalls_between_spells_of_calm_do_not_add_up)
{
    kjti_crowding crowding = {0};
    for (int64_t i = 0; i < 4; i++) {
        kjti_crowding_note(&crowding, 20 * MS, 0, i * 100 * MS);
        ck_assert_int_eq(pause_after_stall(&crowding, i * 100 * MS), 32);
    }
}

TEST(a_late_start_is_a_hold_up_and_a_long_task_is_not)
{
    const kjti_shift late = kjti_shift_begin(kjti_now() - 3 * MS);
    ck_assert(kjti_shift_was_held_up(late, late.start));
    ck_assert(!kjti_shift_was_held_up((kjti_shift){.preemptions = INT64_MAX}, 100 * MS));
}
