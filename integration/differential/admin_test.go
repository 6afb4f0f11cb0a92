//go:build interop

package differential_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// settings are valid or not. None makes a broker delete anything while the test runs.
var settings = [][2]string{
	{"max.message.bytes", "2500"}, {"max.message.bytes", "-1"}, {"max.message.bytes", "many"},
	{"retention.ms", "-1"}, {"retention.ms", "-2"}, {"segment.bytes", "5"}, {"segment.bytes", "2000000"},
	{"cleanup.policy", "compact"}, {"cleanup.policy", "delete"}, {"cleanup.policy", "compact,delete"}, {"cleanup.policy", "never"},
	{"message.timestamp.type", "LogAppendTime"}, {"message.timestamp.type", "Whenever"},
	{"message.timestamp.after.max.ms", "9223372036854775807"}, {"min.cleanable.dirty.ratio", "1.5"},
	{"compression.type", "gzip"}, {"compression.type", "rar"}, {"no.such.setting", "1"},
}

func (e *episode) createTopic() step {
	topic := kmsg.CreateTopicsRequestTopic{
		Topic:             rarely(e, e.name+"-c", e.name+"-a", "", ".", e.name+" c", e.name+"-"+strings.Repeat("c", 250)),
		NumPartitions:     rarely(e, int32(2), -1, 0, -2),
		ReplicationFactor: rarely(e, int16(1), -1, 0, 2),
	}
	setting := one(e, settings...)
	if e.IntN(2) == 0 {
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: setting[0], Value: &setting[1]}}
	} else {
		setting = [2]string{}
	}
	req := &kmsg.CreateTopicsRequest{Version: e.version(4, 7), TimeoutMillis: 30_000, ValidateOnly: e.IntN(5) == 0, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	what := fmt.Sprintf("%.20q with %d partitions, factor %d, %v, validate %t", topic.Topic, topic.NumPartitions, topic.ReplicationFactor, setting, req.ValidateOnly)
	return changing(what, req, func(resp *kmsg.CreateTopicsResponse) string {
		return fmt.Sprintf("%s with %d partitions", code(resp.Topics[0].ErrorCode), resp.Topics[0].NumPartitions)
	})
}

func (e *episode) deleteTopic() step {
	req := &kmsg.DeleteTopicsRequest{Version: e.version(1, 5), TimeoutMillis: 30_000, TopicNames: []string{e.name + "-c"}}
	return changing(req.TopicNames[0], req, func(resp *kmsg.DeleteTopicsResponse) string { return code(resp.Topics[0].ErrorCode) })
}

func (e *episode) createPartitions() step {
	topic := kmsg.CreatePartitionsRequestTopic{Topic: e.topic(), Count: e.Int32N(5) - 1}
	req := &kmsg.CreatePartitionsRequest{Version: e.version(0, 3), TimeoutMillis: 30_000, ValidateOnly: e.IntN(5) == 0, Topics: []kmsg.CreatePartitionsRequestTopic{topic}}
	return changing(fmt.Sprintf("%s to %d, validate %t", topic.Topic, topic.Count, req.ValidateOnly), req,
		func(resp *kmsg.CreatePartitionsResponse) string { return code(resp.Topics[0].ErrorCode) })
}

func (e *episode) metadata() step {
	topic := rarely(e, e.topic(), e.name+"-c", e.name+" c")
	req := &kmsg.MetadataRequest{Version: e.version(4, 12), Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	return asking(topic, req, func(resp *kmsg.MetadataResponse) string {
		return fmt.Sprintf("%s with %d partitions", code(resp.Topics[0].ErrorCode), len(resp.Topics[0].Partitions))
	})
}

func (e *episode) alterConfig() step {
	topic, setting := e.topic(), one(e, settings...)
	op := rarely(e, kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpDelete, kmsg.IncrementalAlterConfigOpAppend)
	if strings.HasSuffix(topic, "-c") { // one fault at a time: it may not exist
		setting, op = settings[0], kmsg.IncrementalAlterConfigOpSet
	}
	change := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: setting[0], Value: &setting[1], Op: op}
	req := &kmsg.IncrementalAlterConfigsRequest{Version: e.version(0, 1), ValidateOnly: e.IntN(5) == 0,
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{change}}}}
	return changing(fmt.Sprintf("%s %v %v, validate %t", topic, change.Op, setting, req.ValidateOnly), req,
		func(resp *kmsg.IncrementalAlterConfigsResponse) string { return code(resp.Resources[0].ErrorCode) })
}

func (e *episode) describeConfigs() step {
	resource := kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: e.topic()}
	for _, setting := range settings {
		resource.ConfigNames = append(resource.ConfigNames, setting[0])
	}
	req := &kmsg.DescribeConfigsRequest{Version: e.version(1, 4), Resources: []kmsg.DescribeConfigsRequestResource{resource}}
	return asking(resource.ResourceName, req, func(resp *kmsg.DescribeConfigsResponse) string {
		var configs []string
		for _, c := range resp.Resources[0].Configs {
			configs = append(configs, fmt.Sprintf("%s=%s from %v", c.Name, *c.Value, c.Source))
		}
		slices.Sort(configs)
		return fmt.Sprint(code(resp.Resources[0].ErrorCode), configs)
	})
}
