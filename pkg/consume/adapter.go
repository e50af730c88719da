package consume

import (
	"context"
	"errors"

	rocketmq "github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/mqdual/mqdual/pkg/message"
)

// RocketMQHandler adapts a handler written for rocketmq-client-go's push consumer. It gets one
// message per call, as it does there by default. Only ConsumeSuccess or Commit with a nil error
// accepts the message.
func RocketMQHandler(handler func(context.Context, ...*primitive.MessageExt) (rocketmq.ConsumeResult, error)) Handler {
	return func(ctx context.Context, m *message.Message) error {
		ext := messageExt(m)
		// Handlers written for either consume mode look these up, and do not expect them to be absent.
		concurrently := primitive.NewConsumeConcurrentlyContext()
		orderly := primitive.NewConsumeOrderlyContext()
		concurrently.MQ, orderly.MQ = *ext.Queue, *ext.Queue
		ctx = primitive.WithOrderlyCtx(primitive.WithConcurrentlyCtx(ctx, concurrently), orderly)
		ctx = primitive.WithConsumerCtx(primitive.WithMethod(ctx, primitive.ConsumerPush),
			&primitive.ConsumeMessageContext{Msgs: []*primitive.MessageExt{ext}, MQ: ext.Queue, Properties: map[string]string{}})

		result, err := handler(ctx, ext)
		if err == nil && result != rocketmq.ConsumeSuccess && result != rocketmq.Commit {
			return errors.New("the handler asked for a retry")
		}
		return err
	}
}

func messageExt(m *message.Message) *primitive.MessageExt {
	ext := &primitive.MessageExt{
		MsgId: m.ID(), OffsetMsgId: m.OffsetID(), QueueOffset: m.Offset, CommitLogOffset: m.CommitLogOffset,
		BornTimestamp: m.BornMillis, StoreTimestamp: m.StoredMillis, StoreHost: m.StoreHost.String(),
		ReconsumeTimes: int32(m.Attempt - 1),
	}
	ext.Topic = m.Topic
	ext.Body = m.Body
	ext.Flag = m.Flag
	ext.Queue = &primitive.MessageQueue{Topic: m.Topic, BrokerName: m.Broker, QueueId: m.Queue}
	ext.WithProperties(m.Properties.Map())
	return ext
}
