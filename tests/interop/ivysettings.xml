<!-- Spark's jars come from Maven Central alone. By default it would ask a second repository too. -->
<ivysettings>
  <settings defaultResolver="central"/>
  <resolvers>
    <ibiblio name="central" m2compatible="true"/>
  </resolvers>
</ivysettings>
