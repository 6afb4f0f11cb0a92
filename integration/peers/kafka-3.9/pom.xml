<!-- The last release of Apache Kafka 3. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>lifeboat</groupId>
  <artifactId>kafka-3.9</artifactId>
  <version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>3.9.2</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
