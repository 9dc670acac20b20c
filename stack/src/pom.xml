<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of an Apache Kafka broker, and a logger for it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>sagastream</groupId>
  <artifactId>broker</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>2.0.20</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.20</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>${kafka.version}</version></dependency>
  </dependencies>
</project>
