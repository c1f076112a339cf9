/* Part of fmu.c: the functions for what a surrogate does not have. FMI requires them all. */

#define NO_VARIABLES(function, type) \
    fmi2Status function(fmi2Component c, const fmi2ValueReference references[], size_t n, \
                        type values[]) \
    { \
        (void)references, (void)values; \
        REQUIRE(c && !n, "all variables are Real"); \
        return fmi2OK; \
    }

NO_VARIABLES(fmi2GetInteger, fmi2Integer)
NO_VARIABLES(fmi2GetBoolean, fmi2Boolean)
NO_VARIABLES(fmi2GetString, fmi2String)
NO_VARIABLES(fmi2SetInteger, const fmi2Integer)
NO_VARIABLES(fmi2SetBoolean, const fmi2Boolean)
NO_VARIABLES(fmi2SetString, const fmi2String)

#define NO_STATES(function, type) \
    fmi2Status function(fmi2Component c, type values[], size_t n) \
    { \
        (void)values; \
        REQUIRE(c && !n, "there are no states and no event indicators"); \
        return fmi2OK; \
    }

NO_STATES(fmi2SetContinuousStates, const fmi2Real)
NO_STATES(fmi2GetContinuousStates, fmi2Real)
NO_STATES(fmi2GetNominalsOfContinuousStates, fmi2Real)
NO_STATES(fmi2GetDerivatives, fmi2Real)
NO_STATES(fmi2GetEventIndicators, fmi2Real)

#define NO_TIME_DERIVATIVES(function, type) \
    fmi2Status function(fmi2Component c, const fmi2ValueReference references[], size_t n, \
                        const fmi2Integer orders[], type values[]) \
    { \
        (void)references, (void)orders, (void)values; \
        REQUIRE(c && !n, "derivatives by time are not supported"); \
        return fmi2OK; \
    }

NO_TIME_DERIVATIVES(fmi2SetRealInputDerivatives, const fmi2Real)
NO_TIME_DERIVATIVES(fmi2GetRealOutputDerivatives, fmi2Real)

#define NO_STATUS(function, type) \
    fmi2Status function(fmi2Component c, const fmi2StatusKind kind, type *value) \
    { \
        (void)kind, (void)value; \
        return c ? fmi2Discard : fmi2Error; \
    }

NO_STATUS(fmi2GetStatus, fmi2Status)
NO_STATUS(fmi2GetIntegerStatus, fmi2Integer)
NO_STATUS(fmi2GetStringStatus, fmi2String)

fmi2Status fmi2CancelStep(fmi2Component c) { REFUSE("no step is ever pending"); }

fmi2Status fmi2GetDirectionalDerivative(fmi2Component c, const fmi2ValueReference unknowns[],
                                        size_t m, const fmi2ValueReference knowns[], size_t n,
                                        const fmi2Real direction[], fmi2Real derivatives[])
{
    (void)unknowns, (void)m, (void)knowns, (void)n, (void)direction, (void)derivatives;
    REFUSE("directional derivatives are not supported");
}

/* Errors are always logged, and nothing else is. */
fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t n,
                               const fmi2String categories[])
{
    (void)on, (void)n, (void)categories;
    return c ? fmi2OK : fmi2Error;
}
