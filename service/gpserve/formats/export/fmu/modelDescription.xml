<?xml version="1.0" encoding="UTF-8"?>
{% set abilities = {
  "modelIdentifier": identifier,
  "canNotUseMemoryManagementFunctions": "true",
  "canGetAndSetFMUstate": "true",
  "canSerializeFMUstate": "true",
} | xmlattr %}
<fmiModelDescription fmiVersion="2.0" guid="{{ guid }}"{{ about | xmlattr }} numberOfEventIndicators="0">
  <ModelExchange{{ abilities | safe }} completedIntegratorStepNotNeeded="true">
    <SourceFiles><File name="fmu.c"/></SourceFiles>
  </ModelExchange>
  <CoSimulation{{ abilities | safe }} canHandleVariableCommunicationStepSize="true">
    <SourceFiles><File name="fmu.c"/></SourceFiles>
  </CoSimulation>
  {% if units %}
  <UnitDefinitions>
    {% for unit in units %}
    <Unit name="{{ unit }}"/>
    {% endfor %}
  </UnitDefinitions>
  {% endif %}
  <LogCategories><Category name="logStatusError"/></LogCategories>
  <DefaultExperiment startTime="0" stopTime="1"/>
  <ModelVariables>
    {% for each in inputs + outputs %}
    <ScalarVariable name="{{ each.name }}" valueReference="{{ loop.index0 }}" causality="{{ 'input' if loop.index <= inputs | length else 'output' }}" variability="{{ 'discrete' if each.is_whole else 'continuous' }}"{{ {"description": each.description or none} | xmlattr }}>
      <Real{{ each.real | xmlattr }}/>
    </ScalarVariable>
    {% endfor %}
  </ModelVariables>
  <ModelStructure>
    {% set every_input = range(1, inputs | length + 1) | join(" ") %}
    {% for section in ("Outputs", "InitialUnknowns") %}
    <{{ section }}>
      {% for _ in outputs %}
      <Unknown index="{{ inputs | length + loop.index }}" dependencies="{{ every_input }}"/>
      {% endfor %}
    </{{ section }}>
    {% endfor %}
  </ModelStructure>
</fmiModelDescription>
