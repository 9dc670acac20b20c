<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of Kafka Streams, and a logger for it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>sagastream</groupId>
  <artifactId>kafka-streams-peer</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>2.0.20</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.20</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-streams</artifactId><version>4.4.0</version></dependency>
  </dependencies>
</project>
