/* FMI 2.0 for a gpserve surrogate. It has no states and no events: its outputs are a function of
 * its inputs. The value references count the inputs, then the means, then the stds. */

#include "variables.h"

#if !defined FMI2_FUNCTION_PREFIX && !defined FMI2_OVERRIDE_FUNCTION_PREFIX
#define FMI2_FUNCTION_PREFIX PREFIX
#endif
#include "fmi2Functions.h" /* the importer supplies it */

#include <stdlib.h>
#include <string.h>

/* Declared static first, so that no other FMU in the process can take their place. */
static inline void model_mean(const double *, double *);
static inline void model_predict(const double *, double *, double *);
static inline void model_predict_in(const double *, double *, double *, double *);
#include "model.c"

enum { VARIABLES = model_INPUTS + 2 * model_OUTPUTS };
enum { NEW = 1, INITIALISING = 2, EXCHANGING = 4, STEPPING = 8, TERMINATED = 16 };
enum { RUNNING = EXCHANGING | STEPPING, ALWAYS = NEW | INITIALISING | RUNNING | TERMINATED };

typedef struct {
    char guid[sizeof GUID];
    int mode;
    double time, x[model_INPUTS];
} State;

typedef struct {
    State state;
    fmi2Type type;
    fmi2CallbackLogger logger;
    fmi2ComponentEnvironment environment;
    int is_current; /* whether y belongs to state.x */
    double y[2 * model_OUTPUTS], work[model_WORK];
    char name[];
} Instance;

static fmi2Status refuse(const Instance *fmu, const char *function, const char *reason)
{
    if (fmu && fmu->logger)
        fmu->logger(fmu->environment, fmu->name, fmi2Error, "logStatusError", "%s: %s", function,
                    reason);
    return fmi2Error;
}

/* A call that is refused changes nothing. */
#define REFUSE(reason) return refuse(c, __func__, reason)
#define REQUIRE(condition, reason) if (!(condition)) REFUSE(reason)
#define GIVEN(pointers) REQUIRE(pointers, "a pointer is null")
#define IN_MODE(modes) \
    Instance *const fmu = c; \
    REQUIRE(fmu && fmu->state.mode & (modes), "not allowed in this mode, or in this type of FMU")

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }

/* Life cycle */

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible,
                              fmi2Boolean logging)
{
    (void)resources, (void)visible, (void)logging;
    Instance *fmu = name && callbacks ? calloc(1, sizeof *fmu + strlen(name) + 1) : NULL;
    if (!fmu)
        return NULL;
    memcpy(fmu->name, name, strlen(name));
    fmu->type = type;
    fmu->logger = callbacks->logger;
    fmu->environment = callbacks->componentEnvironment;
    if (!guid || strcmp(guid, GUID)) {
        refuse(fmu, __func__, "the binary and modelDescription.xml are of different exports");
        free(fmu);
        return NULL;
    }
    fmi2Reset(fmu);
    return fmu;
}

void fmi2FreeInstance(fmi2Component c) { free(c); }

fmi2Status fmi2Reset(fmi2Component c)
{
    Instance *const fmu = c;
    GIVEN(fmu);
    fmu->state = (State){.guid = GUID, .mode = NEW};
    for (int j = 0; j < model_INPUTS; j++)
        fmu->state.x[j] = INPUTS[j].start;
    fmu->is_current = 0;
    return fmi2OK;
}

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance,
                               fmi2Real start, fmi2Boolean has_stop, fmi2Real stop)
{
    (void)has_tolerance, (void)tolerance, (void)has_stop, (void)stop;
    IN_MODE(NEW);
    fmu->state.time = start;
    return fmi2OK;
}

#define TRANSITION(function, from, to) \
    fmi2Status function(fmi2Component c) { IN_MODE(from); fmu->state.mode = to; return fmi2OK; }

TRANSITION(fmi2EnterInitializationMode, NEW, INITIALISING)
TRANSITION(fmi2ExitInitializationMode, INITIALISING,
           fmu->type == fmi2CoSimulation ? STEPPING : EXCHANGING)
TRANSITION(fmi2EnterEventMode, EXCHANGING, EXCHANGING)
TRANSITION(fmi2EnterContinuousTimeMode, EXCHANGING, EXCHANGING)
TRANSITION(fmi2Terminate, RUNNING, TERMINATED)

/* Values */

fmi2Status fmi2SetReal(fmi2Component c, const fmi2ValueReference references[], size_t n,
                       const fmi2Real values[])
{
    IN_MODE(ALWAYS & ~TERMINATED);
    GIVEN(!n || (references && values));
    for (size_t k = 0; k < n; k++) {
        REQUIRE(references[k] < model_INPUTS, "no input has this value reference");
        const Input *input = &INPUTS[references[k]];
        const double x = values[k];
        const int is_level = !input->levels || (x >= 0 && x < input->levels);
        REQUIRE(isfinite(x) && is_level && (!input->is_whole || x == floor(x)), input->rule);
    }
    for (size_t k = 0; k < n; k++) {
        fmu->is_current &= fmu->state.x[references[k]] == values[k];
        fmu->state.x[references[k]] = values[k];
    }
    return fmi2OK;
}

fmi2Status fmi2GetReal(fmi2Component c, const fmi2ValueReference references[], size_t n,
                       fmi2Real values[])
{
    IN_MODE(ALWAYS);
    GIVEN(!n || (references && values));
    for (size_t k = 0; k < n; k++) {
        const fmi2ValueReference j = references[k];
        REQUIRE(j < VARIABLES, "no variable has this value reference");
        if (j >= model_INPUTS && !fmu->is_current) {
            model_predict_in(fmu->state.x, fmu->y, fmu->y + model_OUTPUTS, fmu->work);
            fmu->is_current = 1;
        }
        values[k] = j < model_INPUTS ? fmu->state.x[j] : fmu->y[j - model_INPUTS];
    }
    return fmi2OK;
}

/* Time */

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real step, fmi2Boolean is_final)
{
    (void)is_final;
    IN_MODE(STEPPING);
    REQUIRE(step >= 0, "the step must be a number, and not negative");
    fmu->state.time = time + step;
    return fmi2OK;
}

fmi2Status fmi2SetTime(fmi2Component c, fmi2Real time)
{
    IN_MODE(ALWAYS & ~TERMINATED);
    fmu->state.time = time;
    return fmi2OK;
}

fmi2Status fmi2NewDiscreteStates(fmi2Component c, fmi2EventInfo *events)
{
    IN_MODE(EXCHANGING);
    GIVEN(events);
    memset(events, 0, sizeof *events);
    return fmi2OK;
}

fmi2Status fmi2CompletedIntegratorStep(fmi2Component c, fmi2Boolean is_final,
                                       fmi2Boolean *has_event, fmi2Boolean *terminates)
{
    (void)is_final;
    IN_MODE(EXCHANGING);
    GIVEN(has_event && terminates);
    *has_event = *terminates = fmi2False;
    return fmi2OK;
}

fmi2Status fmi2GetRealStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Real *value)
{
    IN_MODE(STEPPING | TERMINATED);
    GIVEN(value);
    *value = fmu->state.time;
    return kind == fmi2LastSuccessfulTime ? fmi2OK : fmi2Discard;
}

fmi2Status fmi2GetBooleanStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Boolean *value)
{
    IN_MODE(STEPPING | TERMINATED);
    GIVEN(value);
    *value = fmi2False;
    return kind == fmi2Terminated ? fmi2OK : fmi2Discard;
}

/* Saved states */

static fmi2Status save(fmi2Component c, const void *state, fmi2FMUstate *saved)
{
    REQUIRE(*saved || (*saved = malloc(sizeof(State))), "out of memory");
    memcpy(*saved, state, sizeof(State));
    return fmi2OK;
}

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *saved)
{
    GIVEN(c && saved);
    return save(c, &((Instance *)c)->state, saved);
}

fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate saved)
{
    IN_MODE(ALWAYS);
    GIVEN(saved);
    fmu->is_current &= !memcmp(fmu->state.x, ((State *)saved)->x, sizeof fmu->state.x);
    fmu->state = *(State *)saved;
    return fmi2OK;
}

fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *saved)
{
    GIVEN(c);
    if (saved) {
        free(*saved);
        *saved = NULL;
    }
    return fmi2OK;
}

fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate saved, size_t *size)
{
    GIVEN(c && saved && size);
    *size = sizeof(State);
    return fmi2OK;
}

fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate saved, fmi2Byte bytes[], size_t size)
{
    GIVEN(c && saved && bytes);
    REQUIRE(size >= sizeof(State), "the buffer is too small");
    memcpy(bytes, saved, sizeof(State));
    return fmi2OK;
}

fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte bytes[], size_t size,
                                   fmi2FMUstate *saved)
{
    GIVEN(c && bytes && saved);
    REQUIRE(size >= sizeof(State) && !memcmp(bytes, GUID, sizeof GUID), "not a state of this FMU");
    *saved = NULL; /* only an output here, so it may hold anything */
    return save(c, bytes, saved);
}

#include "absent.c"
