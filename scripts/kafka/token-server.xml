<?xml version="1.0" encoding="UTF-8"?>
<!-- Only lists the jars of the OAuth server that the tests of OIDC start. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>kmeta</groupId>
  <artifactId>token-server-jars</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>no.nav.security</groupId>
      <artifactId>mock-oauth2-server</artifactId>
      <version>2.1.10</version>
    </dependency>
  </dependencies>
</project>
