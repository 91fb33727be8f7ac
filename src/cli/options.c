#include "cli/options.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/messages.h"
#include "cli/paths.h"
#include "files/destination.h"
#include "files/parts.h"
#include "model/file_set.h"

enum {
    MAX_OPTIONS = 48,
    FIRST_CODE = 256, /* getopt's code for an option without a letter is this plus its index */
    HELP_COLUMN = 24,
};

static const cli_option help_option = {"help", 'h', .help = "show this help"};

typedef struct option_set {
    const cli_option *at[MAX_OPTIONS];
    int count;
} option_set;

static option_set options_of(const cli_command *command)
{
    option_set set = {0};
    for (int list = 0; list < CLI_MAX_OPTION_LISTS; list++) {
        for (const cli_option *option = command->options[list]; option && option->name; option++) {
            assert(set.count < MAX_OPTIONS - 1);
            set.at[set.count++] = option;
        }
    }
    set.at[set.count++] = &help_option;
    return set;
}

static int count_operands(const cli_command *command)
{
    int count = 0;
    while (count < CLI_MAX_OPERANDS && command->operands[count])
        count++;
    return count;
}

/* ---- Values ---- */

static uint64_t parse_number(const cli_option *option, const char *text)
{
    char *end = NULL;
    errno = 0;
    const uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || number < option->min || number > option->max)
        cli_usage_error("--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", option->name,
                        option->min, option->max, text);
    return number;
}

static void parse_numbers(const cli_option *option, const char *text)
{
    cli_numbers *numbers = option->numbers;
    numbers->count = 0;
    for (const char *rest = text; rest;) {
        if (numbers->count == CLI_MAX_NUMBERS)
            cli_usage_error("--%s takes at most %d numbers", option->name, CLI_MAX_NUMBERS);
        const int length = (int)strcspn(rest, ",");
        char item[32];
        snprintf(item, sizeof item, "%.*s", length, rest);
        numbers->of[numbers->count++] = (int64_t)parse_number(option, item);
        rest = rest[length] ? rest + length + 1 : NULL;
    }
}

static double parse_real(const cli_option *option, const char *text)
{
    char *end = NULL;
    const double real = strtod(text, &end);
    if (end == text || *end || !isfinite(real) || real < 0 || (real == 0 && option->positive))
        cli_usage_error("--%s takes a number %s, not '%s'", option->name,
                        option->positive ? "above 0" : "from 0 up", text);
    return real;
}

static uint64_t parse_size(const cli_option *option, const char *text)
{
    static const struct {
        const char *name;
        double bytes;
    } units[] = {{"", 1},      {"B", 1},        {"kB", 1e3},     {"MB", 1e6},     {"GB", 1e9},
                 {"TB", 1e12}, {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
    char *unit = NULL;
    const double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        const double bytes = round(number * units[i].bytes);
        if (strcasecmp(unit, units[i].name) == 0 && bytes >= 1 && bytes < 0x1p63)
            return (uint64_t)bytes;
    }
    cli_usage_error("--%s takes a size such as 512MB, 1.5GB or 16GiB, not '%s'", option->name, text);
}

static int parse_choice(const cli_option *option, const char *text)
{
    char list[256] = "";
    for (int i = 0; option->choices[i]; i++) {
        if (strcasecmp(text, option->choices[i]) == 0)
            return i;
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s%s", i ? ", " : "", option->choices[i]);
    }
    cli_usage_error("--%s takes one of %s, not '%s'", option->name, list, text);
}

static void store(const cli_option *option, const char *text)
{
    if (option->flag)
        *option->flag = true;
    else if (option->number)
        *option->number = parse_number(option, text);
    else if (option->numbers)
        parse_numbers(option, text);
    else if (option->real)
        *option->real = parse_real(option, text);
    else if (option->size)
        *option->size = parse_size(option, text);
    else if (option->choice)
        *option->choice = parse_choice(option, text);
    else if (option->inputs && option->inputs->count == option->inputs->capacity)
        cli_usage_error("--%s may be given at most %d times", option->name, option->inputs->capacity);
    else if (option->inputs)
        option->inputs->paths[option->inputs->count++] = text;
    else
        *(option->output ? option->output : option->text) = text;
}

/* ---- Options ---- */

static int code_of(const option_set *set, int index)
{
    return set->at[index]->letter ? set->at[index]->letter : FIRST_CODE + index;
}

/* The index of the option that getopt has found, or was about to. */
static int identify(const option_set *set, int code, char **argv)
{
    const bool faulty = code == '?' || code == ':';
    for (int i = 0; i < set->count; i++) {
        if (code_of(set, i) != (faulty ? optopt : code))
            continue;
        if (faulty)
            cli_usage_error("--%s %s", set->at[i]->name, code == ':' ? "needs a value" : "takes no value");
        return i;
    }
    if (optopt)
        cli_usage_error("there is no option -%c", optopt);
    cli_usage_error("there is no option %s", argv[optind - 1]);
}

/* Returns false if help was asked for. */
static bool read_options(const option_set *set, int argc, char **argv)
{
    struct option names[MAX_OPTIONS + 1] = {0};
    char letters[2 * MAX_OPTIONS + 2] = ":";
    char *letter = letters + 1;
    for (int i = 0; i < set->count; i++) {
        const cli_option *option = set->at[i];
        names[i] = (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                                   code_of(set, i)};
        if (option->letter)
            letter += sprintf(letter, "%c%s", option->letter, option->value ? ":" : "");
    }

    bool given[MAX_OPTIONS] = {0};
    for (int code; (code = getopt_long(argc, argv, letters, names, NULL)) != -1;) {
        const int index = identify(set, code, argv);
        if (set->at[index] == &help_option)
            return false;
        store(set->at[index], optarg);
        given[index] = true;
    }
    for (int i = 0; i < set->count; i++)
        if (set->at[i]->required && !given[i])
            cli_usage_error("--%s %s is missing", set->at[i]->name, set->at[i]->value);
    return true;
}

/* ---- Paths ---- */

static bool holds_file(const kjti_destination *destination, const char *input)
{
    struct stat file;
    const bool found = cli_is_standard(input) ? fstat(STDIN_FILENO, &file) == 0 : stat(input, &file) == 0;
    return found && S_ISREG(file.st_mode) && destination->exists && kjti_same_file(&file, &destination->file);
}

/* The input may be a folder of parts. One that cannot be listed fails later, when it is read. */
static bool holds(const kjti_destination *destination, const char *input)
{
    kjti_part_list parts = {0};
    bool found = false;
    if (destination->exists && kjti_list_parts(input, &parts, NULL) == KJT_OK)
        for (int64_t i = 0; i < parts.count && !found; i++)
            found = holds_file(destination, kjti_part_path(&parts, i));
    kjti_part_list_free(&parts);
    return found;
}

static option_set in_use;

void cli_keep_outputs_off(const char *input)
{
    kjti_destination destination;
    for (int i = 0; i < in_use.count; i++) {
        const cli_option *option = in_use.at[i];
        if (option->output && *option->output && kjti_find_destination(*option->output, &destination) &&
            holds(&destination, input))
            cli_usage_error("--%s would overwrite the input %s", option->name, input);
    }
}

static bool clashes(const kjti_destination *destination, const char *output)
{
    kjti_destination other;
    return kjti_find_destination(output, &other) && kjti_destinations_clash(destination, &other);
}

static void check_output(const cli_command *command, const option_set *set, int index, char *const *operands)
{
    const cli_option *option = set->at[index];
    const char *path = *option->output;
    /* Later, a file of our own might have the number of a descriptor that is closed now. */
    kjti_destination destination;
    if (!kjti_find_destination(path, &destination))
        cli_fail("cannot write %s: %s", cli_is_standard(path) ? "standard output" : path, strerror(errno));
    if (option->binary)
        cli_keep_off_terminal(path);
    for (int i = 0; i < count_operands(command) && destination.exists; i++)
        if (kjti_names_index(operands[i]) && kjti_index_includes(operands[i], &destination.file))
            cli_usage_error("--%s would overwrite part of the input %s", option->name, operands[i]);
    for (int i = 0; i < count_operands(command) && !(command->in_place && destination.replaced); i++)
        if (holds(&destination, operands[i]))
            cli_usage_error("--%s would %s the input %s", option->name,
                            destination.replaced ? "replace" : "write into",
                            destination.replaced ? path : operands[i]);
    for (int i = 0; i < set->count; i++) {
        const cli_option *other = set->at[i];
        const char *input =
            other->text && !(other->replaceable && destination.replaced) ? *other->text : NULL;
        const char *output = other->output && i != index ? *other->output : NULL;
        for (int n = 0; other->inputs && n < other->inputs->count; n++)
            if (n == 0 || !holds(&destination, input))
                input = other->inputs->paths[n];
        if ((input && holds(&destination, input)) ||
            (output && (strcmp(path, output) == 0 || clashes(&destination, output))))
            cli_usage_error("--%s and --%s both name %s", other->name, option->name, path);
    }
}

static void check_operands(const cli_command *command, int count, char *const *operands)
{
    const int wanted = count_operands(command);
    if (count < wanted)
        cli_usage_error("%s is missing", command->operands[count]);
    if (count > wanted && !(wanted > 0 && strstr(command->operands[wanted - 1], "...")))
        cli_usage_error("'%s' is one argument too many", operands[wanted]);
    cli_check_standard_inputs((const char *const *)operands, count);
}

char *const *cli_parse_arguments(const cli_command *command, int argc, char **argv)
{
    const option_set set = options_of(command);
    if (!read_options(&set, argc, argv))
        return NULL;
    char *const *operands = argv + optind;
    check_operands(command, argc - optind, operands);
    for (int i = 0; i < set.count; i++)
        if (set.at[i]->output && *set.at[i]->output)
            check_output(command, &set, i, operands);
    in_use = set;
    return operands;
}

/* ---- Help ---- */

static void print_option(const cli_option *option)
{
    int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
    width += printf("--%s %s", option->name, option->value ? option->value : "");
    printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", option->help);
}

void cli_print_command_help(const char *program_name, const cli_command *command)
{
    const option_set set = options_of(command);
    printf("usage: %s %s", program_name, command->name);
    for (int i = 0; i < count_operands(command); i++)
        printf(" %s", command->operands[i]);
    for (int i = 0; i < set.count; i++) {
        const cli_option *option = set.at[i];
        if (option->required && option->letter)
            printf(" -%c %s", option->letter, option->value);
        else if (option->required)
            printf(" --%s %s", option->name, option->value);
    }
    printf(" [OPTION]...\n\n%s\n\n", command->details);
    for (int i = 0; i < set.count; i++)
        print_option(set.at[i]);
}
